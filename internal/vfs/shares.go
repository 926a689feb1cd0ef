package vfs

// Shares divides the files and sockets that the process may have open. An eighth of what the logs leave is in no share, so that
// neither many clients nor many logs can keep the metadata from being written.
type Shares struct {
	// Logs is large, since with more busy logs than that each append opens its file anew.
	Logs        int
	Connections int
	// Nodes is what each of the two listeners for other nodes may have beyond that.
	Nodes int
}

// ShareFiles returns the shares of this process. One that serves devices has many connections for few logs.
func ShareFiles(forDevices bool) Shares { return sharesOf(maxOpenFiles(), forDevices) }

func sharesOf(limit int, forDevices bool) Shares {
	logs := min(limit/2, 65536)
	if limit < 16384 || forDevices {
		logs = min(limit/4, logs)
	}
	sixteenth := (limit - logs) / 16
	return Shares{Logs: logs, Connections: 12 * sixteenth, Nodes: sixteenth}
}
