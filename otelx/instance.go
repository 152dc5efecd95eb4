package otelx

import (
	"sync"

	"go.opentelemetry.io/otel/attribute"
)

// instance tells apart the pools that share a name, or have none. Without it the
// SDK would add their limits up, and keep only one of their gauges.
type instance struct {
	name     string
	number   int // 0 until the first collection
	released bool
}

type instanceID struct {
	name   string
	number int
}

// instances holds the numbers in use. It covers the process, since two providers
// may lead to one backend. Its lock also guards the fields of every instance.
var instances = struct {
	sync.Mutex
	taken map[instanceID]bool
}{taken: map[instanceID]bool{}}

// attrs is empty for the first pool of a name. Each takes the lowest free number,
// so that pools that come and go make no new series.
func (i *instance) attrs() []attribute.KeyValue {
	instances.Lock()
	defer instances.Unlock()
	if i.number == 0 && !i.released {
		for i.number = 1; instances.taken[instanceID{i.name, i.number}]; {
			i.number++
		}
		instances.taken[instanceID{i.name, i.number}] = true
	}
	if i.number <= 1 {
		return nil
	}
	return []attribute.KeyValue{instanceKey.Int(i.number)}
}

func (i *instance) release() {
	instances.Lock()
	defer instances.Unlock()
	delete(instances.taken, instanceID{i.name, i.number})
	i.released = true
}
