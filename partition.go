package silkpool

import (
	"context"

	"github.com/silkpool/silkpool/internal/dial"
)

// WithPartition names whom the requests under the returned context are for: a
// tenant, a merchant, a priority. The innermost name counts, and "" clears it.
//
// Partitions never share a connection or a resumed TLS session, so
// GetClientCertificate may choose by the context. They do share MaxTotal and
// MaxPerOrigin, and Config.MaxPerPartition bounds each one.
func WithPartition(ctx context.Context, name string) context.Context {
	return dial.WithPartition(ctx, name)
}
