package alerts

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/model"
	"go.uber.org/goleak"

	"github.com/silkpool/silkpool"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// scenario is one kind of trouble, in a pool of that name.
type scenario struct {
	pool    string
	provoke func(s *service, pool string)
	// late runs once Prometheus has scraped the pool, so that a counter rises from 0.
	late   func(client)
	alerts []string // each with the labels that lead to the trouble
}

var scenarios = []scenario{
	{pool: "healthy", provoke: func(s *service, pool string) {
		c := s.pool(pool, silkpool.Config{MaxTotal: 4, MaxPerOrigin: 2, MaxIdle: 4, MaxRequestsPerConn: 10})
		// Idle connections fill the limits, which is no trouble.
		if err := errors.Join(c.Warm(s.t.Context(), "http://a.test", 2), c.Warm(s.t.Context(), "http://b.test", 2)); err != nil {
			s.t.Fatal(err)
		}
		s.workers.Go(func() {
			for pace := time.Tick(20 * time.Millisecond); s.t.Context().Err() == nil; <-pace {
				if err := c.fetch("http://a.test"); err != nil && s.t.Context().Err() == nil {
					s.t.Error(err)
				}
			}
		})
	}},
	{pool: "unclosed", alerts: []string{"SilkpoolSlotHeld a.test"}, provoke: func(s *service, pool string) {
		c := s.pool(pool, silkpool.Config{MaxPerOrigin: 8})
		c.hold("a.test")
		c.hold("a.test")
	}},
	{pool: "opening", alerts: []string{"SilkpoolNearLimit per_origin", "SilkpoolSlotHeld a.test"}, provoke: func(s *service, pool string) {
		c := s.pool(pool, silkpool.Config{MaxPerOrigin: 2, OpenTimeout: time.Hour, TLSHandshakeTimeout: time.Hour})
		for range 2 {
			s.workers.Go(func() { c.fetch("https://a.test") })
		}
	}},
	{pool: "total", alerts: []string{"SilkpoolNearLimit total", "SilkpoolSlotHeld a.test", "SilkpoolSlotHeld b.test"}, provoke: func(s *service, pool string) {
		c := s.pool(pool, silkpool.Config{MaxTotal: 2, MaxPerOrigin: 2})
		c.hold("a.test")
		c.hold("b.test")
	}},
	{pool: "101st", alerts: []string{"SilkpoolNearLimit per_origin", "SilkpoolSlotHeld _OTHER"}, provoke: func(s *service, pool string) {
		c := s.pool(pool, silkpool.Config{MaxPerOrigin: 1})
		for i := range 100 {
			if err := c.fetch(fmt.Sprintf("http://host%d.test", i)); err != nil {
				s.t.Fatal(err)
			}
		}
		c.hold("last.test")
	}},
	{pool: "first twin", alerts: []string{"SilkpoolNearLimit per_origin", "SilkpoolSlotHeld a.test"}, provoke: func(s *service, pool string) {
		s.pool(pool, silkpool.Config{MaxPerOrigin: 1}).hold("a.test")
		s.pool(pool, silkpool.Config{MaxPerOrigin: 64}).fetch("http://a.test")
	}},
	{pool: "second twin", alerts: []string{"SilkpoolNearLimit per_origin 2", "SilkpoolSlotHeld a.test 2"}, provoke: func(s *service, pool string) {
		s.pool(pool, silkpool.Config{MaxPerOrigin: 64}).fetch("http://a.test")
		s.pool(pool, silkpool.Config{MaxPerOrigin: 1}).hold("a.test")
	}},
	{pool: "refused early", alerts: []string{"SilkpoolRefusing per_origin"}, provoke: func(s *service, pool string) {
		refuseOnce(s.pool(pool, silkpool.Config{MaxPerOrigin: 1}))
	}},
	{pool: "refused late", alerts: []string{"SilkpoolRefusing per_origin"}, late: refuseOnce},
	{pool: "burst", alerts: []string{"SilkpoolRefusing per_origin"}, late: func(c client) {
		for range 50 {
			refuseOnce(c)
		}
	}},
	{
		pool:   "overloaded",
		alerts: []string{"SilkpoolKeepsRefusing per_origin", "SilkpoolNearLimit per_origin", "SilkpoolRefusing per_origin", "SilkpoolSlotHeld a.test"},
		provoke: func(s *service, pool string) {
			c := s.pool(pool, silkpool.Config{MaxPerOrigin: 1})
			c.hold("a.test")
			s.workers.Go(func() {
				for pace := time.Tick(20 * time.Millisecond); s.t.Context().Err() == nil; <-pace {
					c.fetch("http://a.test")
				}
			})
		},
	},
	{pool: "4 workers at a limit of 5", alerts: []string{"SilkpoolSlotHeld a.test"}, provoke: func(s *service, pool string) {
		c := s.pool(pool, silkpool.Config{MaxPerOrigin: 5})
		for range 4 {
			c.hold("a.test")
		}
	}},
	{pool: "leaked early", alerts: []string{"SilkpoolBodyLeaked a.test"}, provoke: func(s *service, pool string) {
		leakOnce(s.pool(pool, silkpool.Config{}))
	}},
	{pool: "leaked late", alerts: []string{"SilkpoolBodyLeaked a.test"}, late: leakOnce},
}

func refuseOnce(c client) {
	held, err := c.open(c.t.Context(), "http://a.test/endless")
	if err != nil {
		c.t.Fatal(err)
	}
	defer held.Body.Close()
	if err := c.fetch("http://a.test"); !errors.Is(err, silkpool.ErrPoolFull) {
		c.t.Fatalf("got %v, want a refusal", err)
	}
}

func leakOnce(c client) {
	if _, err := c.open(context.Background(), "http://a.test/endless"); err != nil {
		c.t.Fatal(err)
	}
	await(c.t, "the leak is found", func() error {
		runtime.GC()
		if c.Stats().Leaked == 0 {
			return errors.New("Stats.Leaked is 0")
		}
		return nil
	})
}

func TestEachTroubleFiresItsAlertsAndHealthyTrafficNone(t *testing.T) {
	needPrometheus(t)
	s := newService(t)
	var want []string
	var later []func()
	for _, scenario := range scenarios {
		if scenario.late == nil {
			scenario.provoke(s, scenario.pool)
		} else {
			c := s.pool(scenario.pool, silkpool.Config{MaxPerOrigin: 1})
			c.fetch("http://a.test")
			later = append(later, func() { scenario.late(c) })
		}
		for _, alert := range scenario.alerts {
			want = append(want, scenario.pool+": "+alert)
		}
	}
	slices.Sort(want)
	p := startPrometheus(t, s.metricsAddr)

	// Its traffic shows in the connections that MaxRequestsPerConn retires.
	await(t, "healthy traffic has been scraped for longer than any rule waits", func() error {
		return p.expect(`rate(silkpool_connections_closed_total{silkpool_pool_name="healthy"}[5s] offset 6s) > 0`)
	})
	for _, provoke := range later {
		provoke()
	}
	await(t, "the alerts have fired", func() error {
		fired, err := p.query(`max_over_time(ALERTS{alertstate="firing"}[1h])`)
		diff := cmp.Diff(want, describe(fired))
		if err == nil && diff != "" {
			err = errors.New("(-want +got):\n" + diff)
		}
		return err
	})
	await(t, "a refusal that does not recur has stopped alerting", func() error {
		return p.expect(`absent(ALERTS{alertname="SilkpoolRefusing", silkpool_pool_name!="overloaded"})`)
	})
	await(t, "only lasting refusals have been critical", func() error {
		return p.expect(`ALERTS{severity="critical", alertstate="firing", silkpool_pool_name="overloaded"}
			and on() absent_over_time(ALERTS{severity="critical", alertstate="firing", silkpool_pool_name!="overloaded"}[1h])`)
	})
	await(t, "a summary is filled in", func() error {
		summaries, err := p.summaries()
		if err == nil && !slices.Contains(summaries, `Pool "total" is using 100% of its total limit.`) {
			err = fmt.Errorf("got %q", summaries)
		}
		return err
	})
}

func describe(alerts model.Vector) (all []string) {
	for _, alert := range alerts {
		l := alert.Metric
		text := fmt.Sprintf("%s: %s %s%s %s", l["silkpool_pool_name"], l["alertname"], l["silkpool_limit"], l["server_address"], l["silkpool_pool_instance"])
		all = append(all, strings.TrimSpace(text))
	}
	return slices.Sorted(slices.Values(all))
}

func (p prometheusServer) expect(expr string) error {
	found, err := p.query(expr)
	if err == nil && len(found) == 0 {
		err = errors.New("no result for " + expr)
	}
	return err
}

// await polls, since Prometheus signals nothing.
func await(t *testing.T, what string, check func() error) {
	t.Helper()
	giveUp, retry := time.After(time.Minute), time.Tick(250*time.Millisecond)
	for err := check(); err != nil; err = check() {
		select {
		case <-giveUp:
			t.Fatalf("gave up waiting until %s: %v", what, err)
		case <-retry:
		}
	}
}
