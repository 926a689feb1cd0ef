package certs

import (
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// NameRules turn a certificate's subject into a user's name. Without any, that is the whole subject.
type NameRules []nameRule

// nameRule keeps the subject if it has no pattern.
type nameRule struct {
	pattern     *regexp.Regexp
	replacement string
	// fold is "L", "U" or "".
	fold string
}

var (
	ruleForm  = regexp.MustCompile(`^\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|$)`)
	reference = regexp.MustCompile(`\\.|\$\d`)
)

// ParseNameRules reads the value of ssl.principal.mapping.rules.
func ParseNameRules(text string) (rules NameRules, _ error) {
	for strings.TrimSpace(text) != "" {
		parts := ruleForm.FindStringSubmatch(text)
		if parts == nil {
			return nil, fmt.Errorf("rule %d is malformed: want DEFAULT or RULE:PATTERN/REPLACEMENT/, with L or U after it to change the case", len(rules)+1)
		}
		var rule nameRule
		if text = text[len(parts[0]):]; strings.HasPrefix(strings.TrimSpace(parts[0]), "RULE:") {
			pattern, err := regexp.Compile(`^(?:` + parts[1] + `)$`)
			if err != nil {
				return nil, fmt.Errorf("the pattern of rule %d is not in RE2's syntax: %w", len(rules)+1, err)
			}
			rule = nameRule{pattern, reference.ReplaceAllStringFunc(parts[2], respell), parts[3]}
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

// respell turns an escape or a reference in Java's replacement text into Go's.
func respell(java string) string {
	if java[0] == '$' {
		return "${" + java[1:] + "}"
	}
	return strings.ReplaceAll(java[1:], "$", "$$")
}

// Principal applies the first rule that matches the whole subject.
func (r NameRules) Principal(certificate *x509.Certificate) (string, error) {
	name, err := subjectOf(certificate)
	if err != nil {
		return "", err
	}
	for _, rule := range r {
		if rule.pattern == nil {
			return "User:" + name, nil
		}
		if match := rule.pattern.FindStringSubmatchIndex(name); match != nil {
			name = string(rule.pattern.ExpandString(nil, rule.replacement, name, match))
			switch rule.fold {
			case "L":
				name = strings.ToLower(name)
			case "U":
				name = strings.ToUpper(name)
			}
			return "User:" + name, nil
		}
	}
	if len(r) > 0 {
		return "", fmt.Errorf("none of ssl.principal.mapping.rules matches %.200q", name)
	}
	return "User:" + name, nil
}

// keywords is RFC 2253's table.
var keywords = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.25": "DC", "0.9.2342.19200300.100.1.1": "UID",
}

type attribute struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// attributeSET is a set to package asn1, by its name.
type attributeSET []attribute

// subjectOf spells a subject by RFC 2253, as Java does, so that the rules of a Kafka cluster keep their meaning. Go's own
// spelling reorders the parts, and has other keywords.
func subjectOf(certificate *x509.Certificate) (string, error) {
	var sets []attributeSET
	if _, err := asn1.Unmarshal(certificate.RawSubject, &sets); err != nil {
		return "", errors.New("the certificate's subject is malformed")
	}
	var parts []string
	for _, set := range slices.Backward(sets) {
		var members []string
		for _, a := range set {
			var text string
			keyword, known := keywords[a.Type.String()]
			if _, err := asn1.Unmarshal(a.Value.FullBytes, &text); known && err == nil {
				members = append(members, keyword+"="+escape(text))
			} else {
				members = append(members, fmt.Sprintf("%s=#%x", a.Type, a.Value.FullBytes))
			}
		}
		parts = append(parts, strings.Join(members, "+"))
	}
	return strings.Join(parts, ","), nil
}

func escape(value string) string {
	var escaped strings.Builder
	first, last := len(value)-len(strings.TrimLeft(value, " ")), len(strings.TrimRight(value, " "))
	for i, r := range value {
		if strings.ContainsRune(`,=+<>#;"\`, r) || i < first || i >= last {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}
