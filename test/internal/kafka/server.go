package kafka

import (
	"context"
	"os/exec"
	"path/filepath"
)

// Server returns a command that runs a node as Kafka's start script does: with a heap of 1 GB, and G1.
func Server(properties string) *exec.Cmd {
	return exec.Command("java", "-Xmx1G", "-Xms1G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
		"-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
		"-Djava.awt.headless=true", "-cp", filepath.Join(jars(), "*"), "kafka.Kafka", properties)
}

// Tool returns a command that runs a tool as Kafka's scripts do, which is with the optimizing compiler.
func Tool(ctx context.Context, main string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, "java", append([]string{"-Duser.language=en", "-Xmx512M", "-server", "-XX:+UseG1GC", "-cp", filepath.Join(jars(), "*"), main}, args...)...)
}
