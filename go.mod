module github.com/silkpool/silkpool

go 1.26.0

require (
	go.uber.org/goleak v1.3.0
	golang.org/x/net v0.64.0
)

require (
	github.com/google/go-cmp v0.7.0 // indirect
	golang.org/x/text v0.44.0 // indirect
)
