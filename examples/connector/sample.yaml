name: sample
description: a source that counts, and a sink that keeps a file for each key
command: balsa-sample
# The folder that the sinks may write in. It must exist.
args: [/var/lib/balsa-sample]
