package conformance

import (
	"slices"
	"strings"
	"testing"

	mq "github.com/balsa/balsa/internal/mqtt/mqtttest"
)

// Section 4.7: which filters match which topics.

// matches checks which of some topics each filter gets, both as they are published and retained.
// An @ stands for the scene's prefix. Other tests' messages, which a leading wildcard lets in, are passed over.
func (s *scene) matches(topics []string, filters map[string][]string) {
	s.Helper()
	own := strings.NewReplacer("@", s.prefix).Replace
	subscribe := func(filter string) *mq.Client {
		c := s.connect(s.brief())
		c.Subscribe(own(filter), 1)
		return c
	}
	standing := map[string]*mq.Client{}
	for filter := range filters {
		standing[filter] = subscribe(filter)
	}
	for _, topic := range topics {
		s.publisher().PublishWith(mq.Packet{Topic: own(topic), Payload: s.prefix + topic, QoS: 1, Retain: true})
	}
	for filter, want := range filters {
		for how, c := range map[string]*mq.Client{"live": standing[filter], "retained": subscribe(filter)} {
			var got []string
			for _, p := range s.rest(c) {
				if topic, ours := strings.CutPrefix(p.Payload, s.prefix); ours {
					s.Equal(own(topic), p.Topic)
					got = append(got, topic)
				}
			}
			c.Close()
			s.ElementsMatch(want, got, "%s messages for %.80q", how, filter)
		}
	}
}

func TestWildcards(t *testing.T) {
	check(t, spec{
		v311: "MQTT-3.3.2-3 MQTT-3.8.3-2 MQTT-4.7.1-2 MQTT-4.7.1-3",
		v5:   "MQTT-3.3.2-3 MQTT-4.7.1-1 MQTT-4.7.1-2",
	}, func(s *scene) {
		under := []string{"@", "@/", "@/a", "@/a/", "@/a/b", "@//b", "@/ab", "@/a/b/c", "@/$a"}
		s.matches(slices.Concat(under, []string{"/@", "@a"}), map[string][]string{
			"@/#":     under,
			"@/a":     {"@/a"},
			"@/a/#":   {"@/a", "@/a/", "@/a/b", "@/a/b/c"},
			"@/+":     {"@/", "@/a", "@/ab", "@/$a"},
			"@/+/b":   {"@/a/b", "@//b"},
			"@/+/+/#": {"@/a/", "@/a/b", "@//b", "@/a/b/c"},
			"+/@":     {"/@"},
		})
	})
}

func TestLeadingWildcardMissesDollarTopics(t *testing.T) {
	check(t, spec{v311: "MQTT-4.7.2-1", v5: "MQTT-4.7.2-1"}, func(s *scene) {
		s.matches([]string{"$app/@", "app/@"}, map[string][]string{
			"#": {"app/@"}, "+/@": {"app/@"}, "$app/@": {"$app/@"}, "$app/#": {"$app/@"},
		})
	})
}

func TestTopicsAreComparedByteForByte(t *testing.T) {
	check(t, spec{v311: "MQTT-4.7.3-4 MQTT-1.5.3-3", v5: "MQTT-4.7.3-4 MQTT-1.5.4-3"}, func(s *scene) {
		topics := []string{"@/e", "@/E", "@/e ", "@/%65", "@/\u00e9", "@/e\u0301", "@/\ufeffe", "\ufeff@/e", "@/\ufffd", "@/\U0001F600"}
		filters := map[string][]string{}
		for _, topic := range topics {
			filters[topic] = []string{topic}
		}
		s.matches(topics, filters)
	})
}

func TestLongestTopic(t *testing.T) {
	check(t, spec{v311: "MQTT-4.7.3-3", v5: "MQTT-4.7.3-3"}, func(s *scene) {
		c, topic := s.connect(s.brief()), s.topic(strings.Repeat("x", 65535))[:65535]
		c.Subscribe(topic, 1)
		s.publisher().Publish(topic, "m", 1)
		c.ExpectMessage(topic, "m")
	})
}
