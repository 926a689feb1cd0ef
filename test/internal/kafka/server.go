package kafka

import (
	"os/exec"
	"path/filepath"
)

// Server returns a command that runs a node as Kafka's start script does: with a heap of 1 GB, and G1.
func Server(properties string) *exec.Cmd {
	return exec.Command("java", "-Xmx1G", "-Xms1G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
		"-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
		"-Djava.awt.headless=true", "-cp", filepath.Join(jars(), "*"), "kafka.Kafka", properties)
}
