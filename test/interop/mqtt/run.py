"""Plays every scenario against one server, and prints the transcripts as JSON.

The arguments are the authority's certificate, and the ports for TCP, TLS, WebSocket and WebSocket over TLS.
"""

import json
import ssl
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import with_mosquitto  # noqa: F401
import with_paho  # noqa: F401
from stage import SCENARIOS, TRANSPORTS, Stage, TooSlowError

authority, ports = sys.argv[1], dict(zip(TRANSPORTS, map(int, sys.argv[2:]), strict=True))
tls = ssl.create_default_context(cafile=authority)


def play(scenario, version, transport):
    name = f"{scenario.play.__module__}/{scenario.play.__name__}/v{version}/{transport}"
    for attempt in range(5):
        with Stage(
            f"{name.replace('/', '-')}-{attempt}", version, transport, ports[transport], authority, tls
        ) as stage:
            try:
                scenario.play(stage)
            except TooSlowError:
                stage.note("the machine is too slow")
                continue
            except (RuntimeError, OSError):
                stage.note(traceback.format_exc())
            break
    return name, {"Got": stage.transcript, "Want": scenario.want, "Mosquitto": scenario.mosquitto}


with ThreadPoolExecutor(40) as pool:
    plays = [pool.submit(play, s, v, t) for s in SCENARIOS for v in s.versions for t in s.transports]
json.dump(dict(done.result() for done in plays), sys.stdout)
