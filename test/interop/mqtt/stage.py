"""What a scenario works with: clients of one server, and a transcript of what they have seen."""

import contextlib
import os
import select
import socket
import subprocess
import textwrap
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

PATIENCE = 40
LOGIN = ("alice", "secret")
TRANSPORTS = ("tcp", "tls", "ws", "wss")
SCENARIOS = []


@dataclass
class Scenario:
    play: Callable
    versions: tuple
    transports: tuple
    want: list
    # What Mosquitto does instead, where balsa differs on purpose.
    mosquitto: list | None


def scenario(want, versions=(3, 5), transports=TRANSPORTS, mosquitto=None):
    def lines(text):
        return text and textwrap.dedent(text).strip().splitlines()

    def register(play):
        SCENARIOS.append(Scenario(play, versions, transports, lines(want), lines(mosquitto)))
        return play

    return register


class TooSlowError(Exception):
    """The machine was too slow for what the scenario had to do in time, so it is played again."""


def properties(packet, values):
    made = Properties(packet)
    for name, value in values.items():
        setattr(made, name, value)
    return made


class Stage(contextlib.ExitStack):
    """One play of a scenario. Its topics and client ids begin with a prefix, which the transcript leaves out."""

    def __init__(self, prefix, version, transport, port, authority, tls):
        super().__init__()
        self.prefix, self.version, self.transport, self.port = prefix, version, transport, port
        self.authority, self.tls = authority, tls
        self.transcript = []

    def note(self, line):
        self.transcript.append(line.replace(self.prefix + "/", ""))

    def topic(self, name):
        return f"{self.prefix}/{name}"

    def connect(self, name, **options):
        client = Client(self, name, **options)
        if client.reason.is_failure:
            self.note(f"{name} is refused")
        return client

    def start(self, program, arguments):
        """Starts one of Mosquitto's clients. An @ in the arguments stands for the prefix."""
        command = ["stdbuf", "-oL", program, "-h", "localhost", "-p", str(self.port), "-u", LOGIN[0], "-P", LOGIN[1]]
        command += ["-V", {3: "311", 5: "5"}[self.version], *arguments.replace("@", self.prefix + "/").split()]
        if self.transport == "tls":
            command += ["--cafile", self.authority]
        process = self.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        watchdog = threading.Timer(PATIENCE, process.kill)
        watchdog.start()
        self.callback(watchdog.cancel)
        self.callback(process.kill)
        return process

    def listen(self, arguments):
        """Returns a mosquitto_sub that has subscribed."""
        process = self.start("mosquitto_sub", "-d " + arguments)
        if not any(line.startswith("Subscribed") for line in process.stdout):
            raise RuntimeError(f"mosquitto_sub {arguments} has not subscribed")
        return process

    def finish(self, process):
        """Notes what a client prints, less what comes of -d, and a failure."""
        for line in process.stdout:
            if not line.startswith("Client "):
                self.note(line.rstrip())
        if process.wait() != 0:
            self.note("it fails")

    def run(self, program, arguments):
        self.finish(self.start(program, arguments))


class Client:
    """One connection of Paho's. It has no thread, and so reads only while the scenario waits for it."""

    def __init__(self, stage, name, lasts=0, resume=None, will=None, login=LOGIN, manual_ack=False, **connect):
        """A session that lasts for some seconds is resumed unless told otherwise. Under 3.1.1 it lasts for ever."""
        self.stage, self.name = stage, name
        self.inbox, self.answers, self.reason, self.farewell = [], {}, None, None
        clean = not (lasts if resume is None else resume)
        self.paho = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            client_id=name and stage.topic(name),
            clean_session=clean if stage.version == 3 else None,
            protocol={3: paho.MQTTv311, 5: paho.MQTTv5}[stage.version],
            transport="websockets" if stage.transport.startswith("ws") else "tcp",
            reconnect_on_failure=False,
            manual_ack=manual_ack,
        )
        self.paho.connect_timeout = PATIENCE
        self.paho.on_connect, self.paho.on_disconnect = self._connected, self._disconnected
        self.paho.on_message = lambda _client, _data, message: self.inbox.append(message)
        self.paho.on_subscribe = self.paho.on_unsubscribe = self.paho.on_publish = self._answered
        if login:
            self.paho.username_pw_set(*login)
        if stage.transport in ("tls", "wss"):
            self.paho.tls_set_context(stage.tls)
        if will:
            self._leave_will(**will)
        if stage.version == 5:
            told = properties(PacketTypes.CONNECT, {"SessionExpiryInterval": lasts, **connect})
            self.paho.connect("localhost", stage.port, clean_start=clean, properties=told)
        else:
            self.paho.connect("localhost", stage.port)
        stage.callback(self.vanish)
        self.until("CONNACK", lambda: self.reason is not None)

    def _leave_will(self, topic, payload, qos=1, retain=False, **values):
        told = properties(PacketTypes.WILLMESSAGE, values) if values else None
        self.paho.will_set(self.stage.topic(topic), payload, qos, retain, told)

    def _connected(self, _client, _data, flags, reason, granted):
        self.resumed, self.reason, self.granted = flags.session_present, reason, granted

    def _disconnected(self, _client, _data, flags, _reason, _properties):
        self.farewell = self.farewell or ("DISCONNECT" if flags.is_disconnect_packet_from_server else "no word")

    def _answered(self, _client, _data, packet_id, reasons, _properties):
        self.answers[packet_id] = reasons

    def until(self, what, happened):
        deadline = time.monotonic() + PATIENCE
        while not happened():
            if self.farewell or time.monotonic() > deadline:
                raise RuntimeError(f"{self.name} awaits {what} in vain; hung up on with: {self.farewell}")
            self._turn()

    def _turn(self):
        """Paho's own loop leaves two sockets to the garbage collector, and fails once a descriptor is above 1,023."""
        connection, poll = self.paho.socket(), select.poll()
        poll.register(connection, select.POLLIN | (select.POLLOUT if self.paho.want_write() else 0))
        if (hasattr(connection, "pending") and connection.pending()) or poll.poll(100):
            self.paho.loop_read()
        if self.paho.want_write():
            self.paho.loop_write()

    def idle(self, seconds):
        end = time.monotonic() + seconds
        self.until("nothing", lambda: time.monotonic() > end)

    def _answer(self, packet_id):
        self.until("an acknowledgement", lambda: packet_id in self.answers)
        return self.answers.pop(packet_id)

    def _subscribe(self, topic, qos, identifier=None, **options):
        if self.stage.version == 3:
            return self._answer(self.paho.subscribe(topic, qos)[1])[0]
        told = properties(PacketTypes.SUBSCRIBE, {"SubscriptionIdentifier": identifier}) if identifier else None
        return self._answer(self.paho.subscribe(topic, options=SubscribeOptions(qos, **options), properties=told)[1])[0]

    def subscribe(self, topic, qos=1, **options):
        if (granted := self._subscribe(self.stage.topic(topic), qos, **options)).value != qos:
            self.stage.note(f"{self.name} asks for {topic} at QoS {qos}: {granted}")
        return self

    def unsubscribe(self, topic):
        return self._answer(self.paho.unsubscribe(self.stage.topic(topic))[1])

    def send(self, topic, payload, qos=1, retain=False, **values):
        """Publishes, and does not wait."""
        told = properties(PacketTypes.PUBLISH, values) if values else None
        return self.paho.publish(topic and self.stage.topic(topic), payload, qos, retain, told).mid

    def publish(self, topic, payload, qos=1, retain=False, **values):
        if (reason := self._answer(self.send(topic, payload, qos, retain, **values))).is_failure:
            self.stage.note(f"{self.name} cannot publish to {topic}: {reason}")

    def take(self, count):
        self.until(f"{count} messages", lambda: len(self.inbox) >= count)
        taken, self.inbox = self.inbox[:count], self.inbox[count:]
        return taken

    def rest(self, after=None):
        """Returns all that comes before a marker, which follows what a client has published. The marker has QoS 2,
        since Paho hands such messages over later than others."""
        marker, after = f"end/{self.stage.topic(self.name)}", after or self
        self._subscribe(marker, 2)
        sent = after.paho.publish(marker, "end", 2).mid
        after._answer(sent)
        self.until("the marker", lambda: any(message.topic == marker for message in self.inbox))
        taken, self.inbox = [message for message in self.inbox if message.topic != marker], []
        return taken

    def report(self, messages, ordered=True):
        lines = [describe(message) for message in messages] or ["nothing"]
        for line in lines if ordered else sorted(lines):
            self.stage.note(f"{self.name} gets {line}")

    def report_rest(self, after=None, ordered=True):
        self.report(self.rest(after), ordered)

    def report_session(self):
        self.stage.note(f"{self.name} has {'its old' if self.resumed else 'a new'} session")
        return self

    def await_end(self):
        self.until("the end", lambda: self.farewell)

    def leave(self, reason=None):
        """Waits until the server has hung up too, and so sends no more to this connection."""
        with socket.socket(fileno=os.dup(self.paho.socket().fileno())) as copy:
            self.paho.disconnect(reason)
            self.await_end()
            copy.settimeout(PATIENCE)
            with contextlib.suppress(OSError):  # it may have been reset
                copy.shutdown(socket.SHUT_WR)
            with contextlib.suppress(ConnectionResetError):
                while copy.recv(4096):
                    pass

    def vanish(self):
        if connection := self.paho.socket():
            connection.close()


def describe(message):
    words = [message.topic, message.payload.decode() or "(empty)", f"qos={message.qos}"]
    words += [flag for flag in ("retain", "dup") if getattr(message, flag)]
    values = message.properties.json() if message.properties else {}
    values.get("SubscriptionIdentifier", []).sort()  # MQTT gives their order no meaning
    return " ".join(words + [f"{name}={value}" for name, value in sorted(values.items())])
