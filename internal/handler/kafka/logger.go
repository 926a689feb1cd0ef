package kafka

import (
	"log/slog"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/balsa/balsa/image"
	"github.com/balsa/balsa/internal/configdef"
	"github.com/balsa/balsa/internal/pb/nodepb"
)

const (
	// loggerResource is the kind of resource whose settings are a node's log levels. They are in no image.
	loggerResource = image.ResourceType(kmsg.ConfigResourceTypeBrokerLogger)
	// rootLogger is the only logger that balsa has.
	rootLogger = "root"
)

// logLevels holds the levels by Log4j's names.
var logLevels = map[string]slog.Level{
	"TRACE": slog.LevelDebug - 4, "DEBUG": slog.LevelDebug, "INFO": slog.LevelInfo, "WARN": slog.LevelWarn,
	"ERROR": slog.LevelError, "FATAL": slog.LevelError + 4,
}

func (c *call) loggerConfigs() []configdef.Entry {
	entry := configdef.Entry{Def: configdef.Def{Key: rootLogger, Dynamic: true}, Source: configdef.SourceLogger}
	for name, level := range logLevels {
		if level == c.service.LogLevel().Level() {
			entry.Value = new(name)
		}
	}
	return []configdef.Entry{entry}
}

func (c *call) alterLogger(resource *nodepb.ResourceChange, validateOnly bool) *nodepb.Error {
	if !c.isSelf(resource.ResourceName) {
		return c.notSelf()
	}
	var levels []slog.Level
	for _, change := range resource.Changes {
		level, known := logLevels[change.GetValue()]
		switch operation := kmsg.IncrementalAlterConfigOp(change.Operation); {
		case operation != kmsg.IncrementalAlterConfigOpSet:
			return refusal(kerr.InvalidRequest, "the level of the logger %s can only be set", rootLogger)
		case change.Value == nil:
			return refusal(kerr.InvalidRequest, "the change of %.100q has no value", change.Key)
		case change.Key != rootLogger:
			return refusal(kerr.InvalidConfig, "there is no logger %.100q: the only one is %s", change.Key, rootLogger)
		case !known:
			return refusal(kerr.InvalidConfig, "%.100q is no log level: want TRACE, DEBUG, INFO, WARN, ERROR or FATAL", *change.Value)
		}
		levels = append(levels, level)
	}
	switch {
	case len(levels) > 1:
		return refusal(kerr.InvalidRequest, "the request changes %s more than once", rootLogger)
	case len(levels) == 1 && !validateOnly:
		c.logger.Warn("changing the log level until the node stops", "to", levels[0], "client", c.caller.Address)
		c.service.LogLevel().Set(levels[0])
	}
	return nil
}
