// Package silkpool is a drop-in replacement for http.Transport that speaks
// HTTP/1 over a bounded connection pool:
//
//	client := &http.Client{Transport: silkpool.New(silkpool.Config{MaxPerOrigin: 64})}
//
// It makes these promises:
//
//  1. Bounded. Opening, leased and idle connections together never exceed
//     MaxTotal, nor MaxPerOrigin for one origin.
//  2. It never waits for capacity. A full pool gives [ErrPoolFull] at once.
//  3. It never refuses falsely. A slot is free by the time the last Read, the
//     Close, or a failed RoundTrip returns.
//  4. It never replays. One RoundTrip writes to at most one connection, and a
//     [Receipt] tells whether it wrote at all.
//  5. It never mixes. No byte that arrived before a checkout reaches the new
//     exchange. docs/architecture.md has the limits of that check behind a
//     custom dialer and on Windows.
//  6. No hidden work: no read on Close unless asked for, and no reaper.
//  7. Otherwise it is net/http: the same bytes on the wire, Response fields,
//     errors and trace hooks.
package silkpool
