"""Scenarios for Eclipse Paho. Those that wait for time to pass come first, so that the others run meanwhile."""

import time

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.reasoncodes import ReasonCode

from stage import TooSlowError, describe, scenario

HOUR = 3600


@scenario(
    """
    watcher gets status/gone offline qos=1
    it came after the delay: True
    watcher gets nothing
    """,
    versions=(5,),
)
def will_delay(s):
    watcher = s.connect("watcher").subscribe("status/+")
    back, gone = (
        s.connect(name, lasts=HOUR, will={"topic": f"status/{name}", "payload": "offline", "WillDelayInterval": delay})
        for name, delay in (("back", 2), ("gone", 3))
    )
    began = time.monotonic()
    back.vanish()
    gone.vanish()
    time.sleep(0.2)
    s.connect("back", lasts=HOUR)
    if time.monotonic() - began > 1.9:
        raise TooSlowError
    watcher.report(watcher.take(1))
    s.note(f"it came after the delay: {time.monotonic() - began > 2}")  # Mosquitto counts in whole seconds
    watcher.report_rest()


@scenario(
    """
    brief has a new session
    brief gets nothing
    lasting has its old session
    lasting gets news kept qos=1
    """,
    versions=(5,),
)
def session_expiry(s):
    s.connect("lasting", lasts=HOUR).subscribe("news").leave()
    for name, pause in (("brief", 2.5), ("brief", 10)):  # a busy server may learn late that the client has left
        s.connect(name, lasts=1).subscribe("news").leave()
        time.sleep(pause)
        brief = s.connect(name, lasts=1)
        if not brief.resumed:
            break
        brief.leave()
    s.connect("publisher").publish("news", "kept")
    brief.report_session().report_rest()
    s.connect("lasting", lasts=HOUR).report_session().report_rest()


@scenario(
    """
    away gets news/lasting, whose time has run down: True
    late gets news/lasting, whose time has run down: True
    """,
    versions=(5,),
)
def message_expiry(s):
    s.connect("away", lasts=HOUR).subscribe("news/+").leave()
    publisher = s.connect("publisher")
    publisher.publish("news/brief", "stale", retain=True, MessageExpiryInterval=1)
    publisher.publish("news/lasting", "fresh", retain=True, MessageExpiryInterval=HOUR)
    time.sleep(2.5)
    for client in (s.connect("away", lasts=HOUR), s.connect("late").subscribe("news/+")):
        for message in client.rest():
            run_down = HOUR - 600 < message.properties.MessageExpiryInterval < HOUR
            s.note(f"{client.name} gets {message.topic}, whose time has run down: {run_down}")


@scenario("""
    at-0 gets t sent-at-0 qos=0
    at-0 gets t sent-at-1 qos=0
    at-0 gets t sent-at-2 qos=0
    at-1 gets t sent-at-0 qos=0
    at-1 gets t sent-at-1 qos=1
    at-1 gets t sent-at-2 qos=1
    at-2 gets t sent-at-0 qos=0
    at-2 gets t sent-at-1 qos=1
    at-2 gets t sent-at-2 qos=2
    """)
def qos(s):
    subscribers = [s.connect(f"at-{level}").subscribe("t", level) for level in range(3)]
    publisher = s.connect("publisher")
    for level in range(3):
        publisher.publish("t", f"sent-at-{level}", level)
    for subscriber in subscribers:
        subscriber.report_rest(after=publisher)


@scenario("""
    QoS 0 keeps the order: True
    QoS 1 keeps the order: True
    QoS 2 keeps the order: True
    """)
def order(s):
    subscriber, publisher = s.connect("subscriber").subscribe("t", 2), s.connect("publisher")
    for level in range(3):
        for number in range(14):
            publisher.send("t", number, level)
        publisher.publish("t", 14, level)
        s.note(f"QoS {level} keeps the order: {[int(m.payload) for m in subscriber.take(15)] == list(range(15))}")


@scenario("""
    0 bytes come whole: True
    256 bytes come whole: True
    102400 bytes come whole: True
    """)
def payloads(s):
    subscriber, publisher = s.connect("subscriber").subscribe("küche/温度 1"), s.connect("publisher")
    for repeats in (0, 1, 400):
        payload = bytes(range(256)) * repeats
        publisher.publish("küche/温度 1", payload)
        s.note(f"{len(payload)} bytes come whole: {subscriber.take(1)[0].payload == payload}")


@scenario("""
    a/b matches a/b
    a/+ matches a/ a/b
    a/# matches a a/ a/b a/b/c a//c
    +/+/c matches a/b/c a//c
    + matches a A
    # matches a a/ a/b a/b/c a//c A /b
    """)
def wildcards(s):
    filters = ("a/b", "a/+", "a/#", "+/+/c", "+", "#")
    subscribers = [s.connect(f"subscriber-{i}").subscribe(f) for i, f in enumerate(filters)]
    publisher = s.connect("publisher")
    for topic in ("a", "a/", "a/b", "a/b/c", "a//c", "A", "/b"):
        publisher.publish(topic, "x")
    for topic_filter, subscriber in zip(filters, subscribers, strict=True):
        s.note(f"{topic_filter} matches {' '.join(message.topic for message in subscriber.rest())}")


@scenario("""
    subscriber gets a first qos=1
    subscriber gets a lowered qos=0
    subscriber gets b still qos=1
    """)
def resubscribing_and_unsubscribing(s):
    subscriber, publisher = s.connect("subscriber").subscribe("a").subscribe("b"), s.connect("publisher")
    publisher.publish("a", "first")
    subscriber.report_rest()
    subscriber.subscribe("a", 0)
    publisher.publish("a", "lowered")
    subscriber.report_rest()
    subscriber.unsubscribe("a")
    publisher.publish("a", "unheard")
    publisher.publish("b", "still")
    subscriber.report_rest()


@scenario("""
    early gets r/a old qos=1
    early gets r/a new qos=1
    early gets r/a passing qos=1
    early gets r/b low qos=0
    early gets r/c doomed qos=1
    early gets r/c (empty) qos=1
    late gets r/a new qos=1 retain
    late gets r/b low qos=0 retain
    late gets r/a new qos=0 retain
    """)
def retained(s):
    early, publisher = s.connect("early").subscribe("r/#"), s.connect("publisher")
    publisher.publish("r/a", "old", retain=True)
    publisher.publish("r/a", "new", retain=True)
    publisher.publish("r/a", "passing")
    publisher.publish("r/b", "low", 0, retain=True)
    publisher.publish("r/c", "doomed", retain=True)
    publisher.publish("r/c", "", retain=True)
    early.report_rest()
    late = s.connect("late").subscribe("r/+", 2)
    late.report_rest(ordered=False)
    late.subscribe("r/a", 0).report_rest()


@scenario("each gets t x qos=2", transports=("tcp",))
def retained_after_the_subscription(s):
    """The message is news to the subscription, so it comes once, and without the flag. Some leave before it comes."""
    publisher, outcomes = s.connect("publisher"), set()
    for number in range(20):
        device = s.connect(f"device-{number}", lasts=HOUR).subscribe(f"{number}/t", 2)
        if leaves := number % 2:
            device.leave()
        publisher.publish(f"{number}/t", "x", 2, retain=True)
        if leaves:
            device = s.connect(device.name, lasts=HOUR)
        outcomes.add(" and ".join(map(describe, device.rest())).replace(s.topic(f"{number}/"), ""))
    for outcome in sorted(outcomes):
        s.note(f"{'each' if len(outcomes) == 1 else 'one'} gets {outcome}")


@scenario("""
    watcher gets status/dying offline qos=2
    watcher gets nothing
    late gets status/dying offline qos=1 retain
    """)
def wills(s):
    watcher = s.connect("watcher").subscribe("status/+", 2)
    s.connect("polite", will={"topic": "status/polite", "payload": "offline", "retain": True}).leave()
    s.connect("dying", will={"topic": "status/dying", "payload": "offline", "qos": 2, "retain": True}).vanish()
    watcher.report(watcher.take(1))
    watcher.report_rest()
    s.connect("late").subscribe("status/+").report_rest()


@scenario(
    "watcher gets status offline qos=1 ContentType=text/plain UserProperty=[('why', 'asked')]",
    versions=(5,),
)
def will_on_request(s):
    watcher = s.connect("watcher").subscribe("status")
    will = {"topic": "status", "payload": "offline", "ContentType": "text/plain", "UserProperty": ("why", "asked")}
    s.connect("device", will=will).leave(ReasonCode(PacketTypes.DISCONNECT, "Disconnect with will message"))
    watcher.report(watcher.take(1) + watcher.rest())


@scenario("""
    device has a new session
    device has its old session
    device gets t one qos=1
    device gets t two qos=2
    device has a new session
    device gets nothing
    """)
def persistent_session(s):
    s.connect("device", lasts=HOUR).report_session().subscribe("t", 2).leave()
    publisher = s.connect("publisher")
    publisher.publish("t", "one", 1)
    publisher.publish("t", "two", 2)
    device = s.connect("device", lasts=HOUR).report_session()
    device.report_rest()
    device.leave()
    publisher.publish("t", "for the old session")
    device = s.connect("device").report_session()
    publisher.publish("t", "for the old subscription")
    device.report_rest()


@scenario("""
    device gets t acknowledged qos=1
    device gets t pending qos=1
    device has its old session
    device gets t pending qos=1 dup
    """)
def redelivery(s):
    device, publisher = s.connect("device", lasts=HOUR, manual_ack=True).subscribe("t"), s.connect("publisher")
    publisher.publish("t", "acknowledged")
    publisher.publish("t", "pending")
    device.report(messages := device.take(2))
    device.paho.ack(messages[0].mid, 1)
    device.subscribe("other")  # its answer shows that the server has read that
    device.vanish()
    s.connect("device", lasts=HOUR).report_session().report_rest()


@scenario("""
    device has its old session
    the first is hung up on
    device gets t for-the-second qos=1
    """)
def takeover(s):
    first = s.connect("device", lasts=HOUR).subscribe("t")
    second = s.connect("device", lasts=HOUR).report_session()
    first.await_end()
    s.note("the first is hung up on")
    s.connect("publisher").publish("t", "for-the-second")
    second.report_rest()


@scenario("watcher gets status replaced qos=1")
def will_at_a_takeover(s):
    watcher = s.connect("watcher").subscribe("status")
    s.connect("device", will={"topic": "status", "payload": "replaced"})
    s.connect("device")
    watcher.report(watcher.take(1) + watcher.rest())


def fill_window(s):
    device, publisher = s.connect("device", manual_ack=True, ReceiveMaximum=2).subscribe("t"), s.connect("publisher")
    for number in range(5):
        publisher.publish("t", number)
    return device


def note_window(device, acknowledged):
    device.until("a full window", lambda: len(device.inbox) >= acknowledged + 2)
    device.subscribe("other").idle(0.2)
    device.stage.note(f"with {acknowledged} acknowledged it has {len(device.inbox)}")


@scenario(
    """
    with 0 acknowledged it has 2
    then it gets 0 1 2 3 4
    """,
    versions=(5,),
)
def receive_maximum(s):
    device, payloads = fill_window(s), []
    note_window(device, 0)
    for _ in range(5):
        (message,) = device.take(1)
        device.paho.ack(message.mid, 1)
        payloads.append(message.payload.decode())
    s.note(f"then it gets {' '.join(payloads)}")


@scenario("with 1 acknowledged it has 3", mosquitto="with 1 acknowledged it has 4", versions=(5,))
def receive_maximum_after_an_acknowledgement(s):
    """Mosquitto 2.0.11 sends more than MQTT allows."""
    device = fill_window(s)
    device.until("a full window", lambda: len(device.inbox) >= 2)
    device.paho.ack(device.inbox[0].mid, 1)
    note_window(device, 1)


@scenario("device gets t small qos=1", versions=(5,))
def maximum_packet_size(s):
    device, publisher = s.connect("device", MaximumPacketSize=200).subscribe("t"), s.connect("publisher")
    publisher.publish("t", "large" * 100)
    publisher.publish("t", "small")
    device.report_rest()


@scenario(
    """
    device gets local own qos=1
    device gets no-local foreign qos=1
    device gets as-published live qos=1 retain
    always gets kept value qos=1 retain
    always gets kept value qos=1 retain
    if-new gets kept value qos=1 retain
    never gets nothing
    """,
    versions=(5,),
)
def subscription_options(s):
    device, publisher = s.connect("device"), s.connect("publisher")
    device.subscribe("local").subscribe("no-local", noLocal=True).subscribe("as-published", retainAsPublished=True)
    device.publish("local", "own")
    device.publish("no-local", "own")
    publisher.publish("no-local", "foreign")
    publisher.publish("as-published", "live", retain=True)
    device.report_rest()
    publisher.publish("kept", "value", retain=True)
    for handling, name in enumerate(("always", "if-new", "never")):
        client = s.connect(name)
        first = client.subscribe("kept", retainHandling=handling).rest()
        client.report(first + client.subscribe("kept", retainHandling=handling).rest())


@scenario(
    """
    device gets a kept qos=1 retain SubscriptionIdentifier=[7]
    device gets a x qos=1 SubscriptionIdentifier=[7]
    device gets b/c x qos=1 SubscriptionIdentifier=[268435455]
    device gets d x qos=1
    """,
    versions=(5,),
)
def subscription_identifiers(s):
    publisher = s.connect("publisher")
    publisher.publish("a", "kept", retain=True)
    device = s.connect("device").subscribe("a", identifier=7).subscribe("b/#", identifier=268435455).subscribe("d")
    for topic in ("a", "b/c", "d"):
        publisher.publish(topic, "x")
    device.report_rest()


@scenario(
    """
    subscriber gets a named qos=1
    subscriber gets a by-alias qos=1
    subscriber gets b renamed qos=1
    subscriber gets b by-alias qos=1
    """,
    versions=(5,),
)
def topic_aliases(s):
    subscriber, publisher = s.connect("subscriber").subscribe("+"), s.connect("publisher")
    for topic, payload in (("a", "named"), ("", "by-alias"), ("b", "renamed"), ("", "by-alias")):
        publisher.publish(topic, payload, TopicAlias=publisher.granted.TopicAliasMaximum)
    subscriber.report_rest()


ALL_PROPERTIES = "ContentType=text/plain PayloadFormatIndicator=1 UserProperty=[('z', '1'), ('a', ''), ('z', '2'), ('mqtt.qos', '0')]"


@scenario(
    f"""
    live gets t x qos=1 {ALL_PROPERTIES}
    away gets t x qos=1 {ALL_PROPERTIES}
    late gets t x qos=1 retain {ALL_PROPERTIES}
    """,
    versions=(5,),
)
def user_properties(s):
    s.connect("away", lasts=HOUR).subscribe("t").leave()
    live, pairs = s.connect("live").subscribe("t"), [("z", "1"), ("a", ""), ("z", "2"), ("mqtt.qos", "0")]
    publisher = s.connect("publisher")
    publisher.publish("t", "x", retain=True, UserProperty=pairs, ContentType="text/plain", PayloadFormatIndicator=1)
    for client in (live, s.connect("away", lasts=HOUR), s.connect("late").subscribe("t")):
        client.report_rest()


@scenario(
    """
    service gets ask ping qos=1 CorrelationData=00ff01 ResponseTopic=answers
    caller gets answers pong qos=1 CorrelationData=00ff01
    """,
    versions=(5,),
)
def request_and_response(s):
    service, caller = s.connect("service").subscribe("ask"), s.connect("caller").subscribe("answers")
    caller.publish("ask", "ping", ResponseTopic=s.topic("answers"), CorrelationData=b"\x00\xff\x01")
    service.report(requests := service.take(1))
    asked = requests[0].properties
    service.publish(asked.ResponseTopic.removeprefix(s.topic("")), "pong", CorrelationData=asked.CorrelationData)
    caller.report_rest()


@scenario("they are given 2 ids", versions=(5,))
def assigned_client_ids(s):
    s.note(f"they are given {len({s.connect('').granted.AssignedClientIdentifier for _ in range(2)})} ids")


@scenario("""
    alice is let in: True
    wrong-password is refused
    stranger is refused
    anonymous is refused
    """)
def logins(s):
    s.note(f"alice is let in: {not s.connect('alice').reason.is_failure}")
    s.connect("wrong-password", login=("alice", "guess"))
    s.connect("stranger", login=("mallory", "secret"))
    s.connect("anonymous", login=None)


@scenario(
    """
    device is refused
    Not authorized
    device is refused
    Bad user name or password
    """,
    mosquitto="""
    device is refused
    Not authorized
    device is refused
    Not authorized
    """,
    transports=("tcp",),
)
def reasons_for_a_refusal(s):
    for login in (None, ("alice", "guess")):
        s.note(str(s.connect("device", login=login).reason))


@scenario(
    "device gets a/b x qos=1 SubscriptionIdentifier=[1, 2]",
    mosquitto="""
    device gets a/b x qos=0 SubscriptionIdentifier=[1]
    device gets a/b x qos=1 SubscriptionIdentifier=[2]
    """,
    versions=(5,),
)
def overlapping_filters(s):
    device = s.connect("device").subscribe("a/+", 0, identifier=1).subscribe("a/#", 1, identifier=2)
    s.connect("publisher").publish("a/b", "x")
    device.report_rest(ordered=False)
