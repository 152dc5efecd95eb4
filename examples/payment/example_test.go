package main

func Example() {
	main()
	// Output:
	// long outage:          not charged (the gateway got 0)
	// brief outage:         charged (the gateway got 1)
	// certificate refused:  charged (the gateway got 1)
	// reply lost:           charged (the gateway got 1)
	// gateway crashed:      outcome unknown, reconcile before charging again (the gateway got 1)
	// declined:             not charged (the gateway got 1)
	// redirected:           outcome unknown, reconcile before charging again (the gateway got 1)
}
