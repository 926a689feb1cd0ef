"""Scenarios for mosquitto_pub, mosquitto_sub and mosquitto_rr, which have no WebSocket."""

import functools

import stage

scenario = functools.partial(stage.scenario, transports=("tcp", "tls"))
SHOW = "-F %t,%p,qos=%q,retain=%r"


@scenario("""
    home/hall/light,at-0,qos=0,retain=0
    home/hall/light,at-1,qos=1,retain=0
    home/hall/light,at-2,qos=2,retain=0
    """)
def qos_and_wildcards(s):
    for level in range(3):
        subscriber = s.listen(f"-t @home/+/light -t @garden/# -q 2 -C 1 {SHOW}")
        s.run("mosquitto_pub", "-t @home/hall/door -m unheard -q 1")
        s.run("mosquitto_pub", f"-t @home/hall/light -m at-{level} -q {level}")
        s.finish(subscriber)


@scenario("""
    r/a,new,qos=1,retain=1
    r/b,live,qos=1,retain=0
    """)
def retained(s):
    s.run("mosquitto_pub", "-t @r/a -m old -q 1 -r")
    s.run("mosquitto_pub", "-t @r/a -m new -q 1 -r")
    s.run("mosquitto_sub", f"-t @r/# -q 1 -C 1 {SHOW}")
    s.run("mosquitto_pub", "-t @r/a -n -q 1 -r")
    subscriber = s.listen(f"-t @r/# -q 1 -C 1 {SHOW}")
    s.run("mosquitto_pub", "-t @r/b -m live -q 1")
    s.finish(subscriber)


@scenario("status,offline,qos=1,retain=0")
def will(s):
    watcher = s.listen(f"-t @status -q 1 -C 1 {SHOW}")
    s.run("mosquitto_sub", "-t @t -E --will-topic @status --will-payload polite --will-qos 1")
    s.listen("-t @t --will-topic @status --will-payload offline --will-qos 1").kill()
    s.finish(watcher)


@scenario("""
    t,one,qos=1,retain=0
    t,two,qos=2,retain=0
    """)
def persistent_session(s):
    s.run("mosquitto_sub", "-c -i @device -t @t -q 2 -E")
    s.run("mosquitto_pub", "-t @t -m one -q 1")
    s.run("mosquitto_pub", "-t @t -m two -q 2")
    s.run("mosquitto_sub", f"-c -i @device -t @other -C 2 {SHOW}")


@scenario("x,text/plain,unit:C room:hall,9", versions=(5,))
def properties(s):
    subscriber = s.listen("-t @t -C 1 -D subscribe subscription-identifier 9 -F %p,%C,%P,%S")
    pairs = "-D publish user-property unit C -D publish user-property room hall"
    s.run("mosquitto_pub", f"-t @t -m x -D publish content-type text/plain {pairs}")
    s.finish(subscriber)


@scenario("""
    ask,ping,qos=1,retain=0
    pong
    """)
def request_and_response(s):
    service = s.listen(f"-t @ask -q 1 -C 1 {SHOW}")
    caller = s.start("mosquitto_rr", "-t @ask -e @answers -m ping -q 1")
    s.finish(service)
    s.run("mosquitto_pub", "-t @answers -m pong -q 1")
    s.finish(caller)


@scenario("a wrong password is refused: True")
def login(s):
    refused = s.start("mosquitto_pub", "-t @t -m x -P guess")
    s.note(f"a wrong password is refused: {'Connection error: ' in refused.stdout.read() and refused.wait() != 0}")
