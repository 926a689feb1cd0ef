name: http
description: POST to produce, and server-sent events to consume
command: balsa-http
