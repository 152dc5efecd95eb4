package multiplex

import "fmt"

// Config holds the limits of a [Pool].
type Config struct {
	// MaxResources bounds building, live and retiring resources together.
	// It must be at least 1.
	MaxResources int

	// MaxBuilding bounds the constructions under way at once.
	// It must not exceed MaxResources. Zero means 1.
	MaxBuilding int

	// MaxWaiters bounds the callers queued in [Pool.Reserve].
	// With zero, Reserve never waits.
	MaxWaiters int
}

func (c Config) validate() error {
	switch {
	case c.MaxResources < 1:
		return fmt.Errorf("multiplex: MaxResources is %d, must be at least 1", c.MaxResources)
	case c.MaxBuilding < 0 || c.MaxBuilding > c.MaxResources:
		return fmt.Errorf("multiplex: MaxBuilding is %d, must be 0 to MaxResources (%d)", c.MaxBuilding, c.MaxResources)
	case c.MaxWaiters < 0:
		return fmt.Errorf("multiplex: MaxWaiters is %d, must be at least 0", c.MaxWaiters)
	}
	return nil
}
