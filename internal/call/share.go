package call

// A Call is recycled with the rest of its request's state, unless another goroutine
// may still reach it. So whatever leads to a Call goes to a goroutine, a timer or a
// context only by way of share. To forget unshare merely costs an allocation.

// share returns what it is given, and counts one more holder of the call. c.mu is held.
func share[T any](c *Call, leadsToCall T) T {
	c.sharers++
	return leadsToCall
}

// unshare follows once such a holder is known to be finished with the call. c.mu is held.
func (c *Call) unshare() { c.sharers-- }

// Share returns c for a holder that may keep it for good.
func (c *Call) Share() *Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return share(c, c)
}
