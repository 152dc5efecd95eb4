package slowwire

import (
	"io"
	"time"
)

// lineCapacity is how many packets may be under way. More are dropped, as by a
// router whose queue is full.
const lineCapacity = 2048

// delayLine writes packets in order, each a fixed time after it was added.
type delayLine struct {
	delay   time.Duration
	queue   chan *delayed
	quit    chan struct{}
	stopped chan struct{}
}

type delayed struct {
	packet packet
	due    time.Time
}

func startDelayLine(out io.Writer, delay time.Duration) *delayLine {
	line := &delayLine{
		delay:   delay,
		queue:   make(chan *delayed, lineCapacity),
		quit:    make(chan struct{}),
		stopped: make(chan struct{}),
	}
	go line.run(out)
	return line
}

func (l *delayLine) add(p packet) {
	select {
	case l.queue <- &delayed{p, time.Now().Add(l.delay)}:
	default:
	}
}

func (l *delayLine) run(out io.Writer) {
	defer close(l.stopped)
	for {
		select {
		case next := <-l.queue:
			time.Sleep(time.Until(next.due))
			out.Write(next.packet) // a failure is a lost packet, which TCP sends again
		case <-l.quit:
			return
		}
	}
}

func (l *delayLine) stop() {
	close(l.quit)
	<-l.stopped
}
