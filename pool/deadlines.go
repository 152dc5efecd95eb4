package pool

import (
	"slices"
	"time"
)

// deadlines is a min-heap of slots. It is written out because container/heap
// would allocate to box each entry.
type deadlines struct {
	heap     []deadline
	position []int32 // in heap, by slot
}

type deadline struct {
	at   time.Duration
	slot index
}

// addSlot also grows the heap, so that a release never allocates.
func (d *deadlines) addSlot() {
	d.position = append(d.position, 0)
	d.heap = slices.Grow(d.heap, len(d.position)-len(d.heap))
}

// due returns the slot with the earliest deadline if now has reached it, or none.
func (d *deadlines) due(now time.Duration) index {
	if len(d.heap) == 0 || now < d.heap[0].at {
		return 0
	}
	return d.heap[0].slot
}

func (d *deadlines) of(i index) time.Duration { return d.heap[d.position[i]].at }

func (d *deadlines) add(i index, at time.Duration) {
	d.heap = append(d.heap, deadline{})
	d.settle(len(d.heap)-1, deadline{at, i})
}

func (d *deadlines) remove(i index) {
	last := len(d.heap) - 1
	moved := d.heap[last]
	d.heap = d.heap[:last]
	if moved.slot != i {
		d.settle(int(d.position[i]), moved)
	}
}

// settle moves the hole at pos up or down to where e belongs, and fills it.
func (d *deadlines) settle(pos int, e deadline) {
	heap := d.heap
	for pos > 0 && e.at < heap[(pos-1)/2].at {
		d.place(pos, heap[(pos-1)/2])
		pos = (pos - 1) / 2
	}
	for child := 2*pos + 1; child < len(heap); child = 2*pos + 1 {
		if child+1 < len(heap) && heap[child+1].at < heap[child].at {
			child++
		}
		if heap[child].at >= e.at {
			break
		}
		d.place(pos, heap[child])
		pos = child
	}
	d.place(pos, e)
}

func (d *deadlines) place(pos int, e deadline) {
	d.heap[pos] = e
	d.position[e.slot] = int32(pos)
}
