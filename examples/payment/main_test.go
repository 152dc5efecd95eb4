package main

import (
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func Example() {
	main()
	// Output:
	// long outage:     not charged (the gateway got 0)
	// brief outage:    201 Created (the gateway got 1)
	// redirected:      307 Temporary Redirect (the gateway got 1)
	// reply lost:      outcome unknown, reconcile before charging again (the gateway got 1)
}
