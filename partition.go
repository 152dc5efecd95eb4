package silkpool

import (
	"context"

	"github.com/silkpool/silkpool/internal/dial"
)

// WithPartition returns a context whose requests belong to the named partition,
// such as a tenant or a priority. The innermost name counts, and "" means none.
//
// Partitions never share a connection or a resumed TLS session, so
// GetClientCertificate may choose by the context. They do share MaxTotal and
// MaxPerOrigin. Config.MaxPerPartition limits each partition.
func WithPartition(ctx context.Context, name string) context.Context {
	return dial.WithPartition(ctx, name)
}
