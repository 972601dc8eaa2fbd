// Drives rocketmq-client-go. It answers JSON lines, each in a goroutine, until standard input closes.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"sync"

	"github.com/apache/rocketmq-client-go/v2/primitive"
	"github.com/apache/rocketmq-client-go/v2/rlog"
)

// request is one line of input. driver.ts says which fields each operation has.
type request struct {
	ID                                   int
	Op, Name, NameServer, Group          string
	Keys                                 primitive.Credentials
	TLS, Trace, Impatient, Transactional bool
	Mode                                 string
	Messages                             []draft
	Queue                                *queue
	Topic, Kind, Tags, From, Timestamp   string
	Broadcast, Failing                   bool
	Offset                               int64
	RetryLimit                           int32
}

type object = map[string]any

type client interface{ Shutdown() error }

var (
	running  sync.Map
	output   = json.NewEncoder(os.Stdout)
	printing sync.Mutex
)

func main() {
	rlog.SetLogLevel("warn")
	input := json.NewDecoder(os.Stdin)
	for {
		var r request
		if input.Decode(&r) != nil {
			return
		}
		go func() {
			if result, err := handle(r); err != nil {
				printLine(object{"id": r.ID, "error": err.Error()})
			} else {
				printLine(object{"id": r.ID, "result": result})
			}
		}()
	}
}

func handle(r request) (any, error) {
	known, _ := running.Load(r.Name)
	switch r.Op {
	case "producer", "consumer":
		start := startProducer
		if r.Op == "consumer" {
			start = startConsumer
		}
		started, err := start(r)
		running.Store(r.Name, started)
		return nil, err
	case "stop":
		return nil, known.(client).Shutdown()
	case "send":
		return send(known, r)
	case "read":
		return read(r)
	}
	return nil, fmt.Errorf("unknown operation %q", r.Op)
}

// emit tells of something that happened to the producer or consumer with this name.
func emit(name, event string, value any) {
	printLine(object{"name": name, "event": event, "value": value})
}

func printLine(line object) {
	printing.Lock()
	defer printing.Unlock()
	if err := output.Encode(line); err != nil {
		panic(err)
	}
}

func (r request) traceConfig() *primitive.TraceConfig {
	return &primitive.TraceConfig{GroupName: r.Group, NamesrvAddrs: []string{r.NameServer}, Credentials: r.Keys}
}
