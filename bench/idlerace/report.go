//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

const failuresHead = `| Server | Client | Failed at the idle limit | Once a limit was learned | Failed across reloads | Proved unprocessed | Proved, yet logged | Duplicates |
|---|---|--:|--:|--:|--:|--:|--:|`

const proofsHead = `| Server | silkpool's failures that were proved unprocessed | Share |
|---|--:|--:|`

const handshakesHead = `| Server | Client | Failed | Handshakes per POST | Duplicates |
|---|---|--:|--:|--:|`

func (p plan) report(out io.Writer, rows []row) {
	protocol := "TLS"
	if p.plain {
		protocol = "Plain HTTP"
	}
	fmt.Fprintf(out, "%s, round trip %v, idle limit %v, %d reloads. Each \"silkpool\" row has %d Transports, and each must learn for itself.\n",
		protocol, roundTrip, p.idleLimit, p.reloads, p.idleCallers)
	writeFailures(out, rows)
	writeProofs(out, rows)
	writeHandshakes(out, rows)
}

func writeFailures(out io.Writer, rows []row) {
	fmt.Fprintf(out, "\n%s\n", failuresHead)
	for _, r := range rows {
		var proved, logged string
		if r.client.silkpool {
			proved = share(r.idle.proved+r.reload.proved, r.idle.failed+r.reload.failed)
			logged = fmt.Sprint(r.provedButLogged())
		}
		writeRow(out, r.server, r.client.name,
			share(r.idle.failed, r.idle.sent), share(r.idle.failedAfterLearning, r.idle.sentAfterLearning), share(r.reload.failed, r.reload.sent),
			proved, logged, fmt.Sprint(r.idle.duplicates+r.reload.duplicates))
	}
}

// writeProofs gives no total, since the share depends on how each server closes.
// It leaves out aborted requests, which the server did process.
func writeProofs(out io.Writer, rows []row) {
	fmt.Fprintf(out, "\n%s\n", proofsHead)
	for ofOneServer := range slices.Chunk(rows, len(clients)) {
		var failed, proved int
		for _, r := range ofOneServer {
			if r.client.silkpool {
				failed += r.idle.failed + r.reload.failed
				proved += r.idle.proved + r.reload.proved
			}
		}
		var percent string
		if failed > 0 {
			percent = fmt.Sprintf("%d%%", 100*proved/failed)
		}
		writeRow(out, ofOneServer[0].server, fmt.Sprintf("%d of %d", proved, failed), percent)
	}
}

func writeHandshakes(out io.Writer, rows []row) {
	fmt.Fprintf(out, "\n%s\n", handshakesHead)
	write := func(server string, c client, t tally) {
		if t.sent > 0 {
			writeRow(out, server, c.name, share(t.failed, t.sent), fmt.Sprintf("%.3f", float64(t.dials)/float64(t.sent)), fmt.Sprint(t.duplicates))
		}
	}
	for _, r := range rows {
		write(r.server+", reloaded", r.client, r.reload)
	}
	for _, r := range rows {
		write(fmt.Sprintf("%s, aborting 1 request in %d", r.server, abortEvery), r.client, r.abort)
	}
}

func writeRow(out io.Writer, cells ...string) {
	fmt.Fprintf(out, "| %s |\n", strings.Join(cells, " | "))
}

// share is empty where there is nothing to count.
func share(part, whole int) string {
	if whole == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %d", part, whole)
}
