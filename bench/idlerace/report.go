//go:build linux

package main

import (
	"fmt"
	"io"
	"strings"
)

const tableHead = `| Server | Client | Failed at the idle limit | After the first lesson | Failed across reloads | Proved unprocessed | Proved, yet logged | Duplicates |
|---|---|--:|--:|--:|--:|--:|--:|`

func (p plan) report(out io.Writer, rows []row) {
	protocol := "TLS"
	if p.plain {
		protocol = "Plain HTTP"
	}
	fmt.Fprintf(out, "%s, round trip %v, idle limit %v, %d reloads. Each \"silkpool\" row has %d Transports, and each must learn for itself.\n\n",
		protocol, roundTrip, p.idleLimit, p.reloads, p.idleCallers)
	fmt.Fprintln(out, tableHead)
	var failed, proved, taughtSent, taughtFailed int
	for _, r := range rows {
		fmt.Fprintf(out, "| %s |\n", strings.Join(r.cells(), " | "))
		if r.client.silkpool {
			failed += r.idle.failed + r.reload.failed
			proved += r.idle.proved + r.reload.proved
			taughtSent += r.idle.taughtSent
			taughtFailed += r.idle.taughtFailed
		}
	}
	fmt.Fprintf(out, "\nAfter the first lesson %d of %d failed. Of all silkpool's %d failures, %d were proved unprocessed (%d%%).\n",
		taughtFailed, taughtSent, failed, proved, 100*proved/max(failed, 1))
}

func (r row) cells() []string {
	var proved, logged string
	if r.client.silkpool {
		proved = share(r.idle.proved+r.reload.proved, r.idle.failed+r.reload.failed)
		logged = fmt.Sprint(r.idle.provedButLogged + r.reload.provedButLogged)
	}
	return []string{
		r.server, r.client.name,
		share(r.idle.failed, r.idle.sent), share(r.idle.taughtFailed, r.idle.taughtSent), share(r.reload.failed, r.reload.sent),
		proved, logged, fmt.Sprint(r.idle.duplicates + r.reload.duplicates),
	}
}

// share is empty where there is nothing to count.
func share(part, whole int) string {
	if whole == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %d", part, whole)
}
