package dial

import "context"

type partitionKey struct{}

// WithPartition is silkpool.WithPartition.
func WithPartition(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, partitionKey{}, name)
}

// PartitionOf returns the name for Key.Partition.
func PartitionOf(ctx context.Context) string {
	name, _ := ctx.Value(partitionKey{}).(string)
	return name
}
