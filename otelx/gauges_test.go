package otelx_test

import (
	"context"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/silkpool/silkpool"
	"github.com/silkpool/silkpool/internal/test/wait"
	"github.com/silkpool/silkpool/internal/test/wiretest"
	"github.com/silkpool/silkpool/otelx"
)

const oldestLease = "silkpool.connections.oldest_lease.age"

func (b *backend) wantUtilization(limit string, want float64) {
	b.t.Helper()
	b.wantValue("silkpool.connections.utilization", attrs{"silkpool.limit": limit}, want)
}

func TestUtilizationIsThatOfTheFullestOriginNamedOrNot(t *testing.T) {
	server, release := serveHeld(t)
	r := newFixture(t, silkpool.Config{MaxTotal: 16, MaxPerOrigin: 4, DialContext: dialTo(server)}, otelx.WithMaxOrigins(1))
	r.wantUtilization("total", 0)
	r.wantUtilization("per_origin", 0)
	var finish []func()
	for _, host := range []string{"a", "b", "b", "b", "c", "c"} {
		resp := r.open("http://" + host + ".test")
		finish = append(finish, func() { consume(resp) })
	}
	r.wantUtilization("total", 6.0/16)
	r.wantUtilization("per_origin", 3.0/4)

	close(release)
	for _, finish := range finish {
		finish()
	}
	r.wantOpen(attrs{"server.address": "_OTHER"}, 0, 5)
	r.wantUtilization("total", 0) // idle connections do not count, since any request can evict one
	r.wantUtilization("per_origin", 0)
	r.wantValue(oldestLease, attrs{"server.address": "_OTHER"}, 0)
}

func TestTheGaugesCountDials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := func(ctx context.Context, _, _ string) (net.Conn, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		r := newFixture(t, silkpool.Config{MaxTotal: 4, MaxPerOrigin: 1, DialContext: stuck}, otelx.WithMaxOrigins(1))
		var callers sync.WaitGroup
		defer callers.Wait()
		for _, host := range []string{"a", "b", "c"} {
			callers.Go(func() { fetch(r.client, request(wait.Context(t, wait.Limit), "GET", "http://"+host+".test", nil)) })
			time.Sleep(time.Second)
			r.collect()
		}
		r.wantUtilization("total", 0.75)
		r.wantUtilization("per_origin", 1)
		r.wantValue(oldestLease, attrs{"server.address": "a.test"}, 3)
		r.wantValue(oldestLease, attrs{"server.address": "_OTHER"}, 2)
	})
}

func TestTheOldestLeaseIsAnUnclosedBody(t *testing.T) {
	server, _ := serveHeld(t)
	r, began := newFixture(t, silkpool.Config{}), time.Now()
	held := r.open(server.URL)
	opened := time.Now()
	r.get(wiretest.Serve(t, wiretest.Reply(wiretest.OK)).URL)
	least := time.Since(opened).Seconds()
	if age := r.series(oldestLease, serverAttrs(server)).Value; age < least || age > time.Since(began).Seconds() {
		t.Errorf("the age is %v s, want a little over %v", age, least)
	}
	held.Body.Close()
	r.wantValue(oldestLease, serverAttrs(server), 0)
}

func TestAnInvalidConfigIsNotFull(t *testing.T) {
	r := newFixture(t, silkpool.Config{MaxTotal: -1})
	r.wantUtilization("total", 0)
}
