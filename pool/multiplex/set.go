package multiplex

import (
	"cmp"
	"slices"
)

// A resourceSet holds resources in order of registration.
type resourceSet[T any] []*Resource[T]

func (s *resourceSet[T]) add(r *Resource[T]) {
	if i, found := s.search(r); !found {
		*s = slices.Insert(*s, i, r)
	}
}

func (s *resourceSet[T]) remove(r *Resource[T]) {
	if i, found := s.search(r); found {
		*s = slices.Delete(*s, i, i+1)
	}
}

func (s *resourceSet[T]) search(r *Resource[T]) (int, bool) {
	return slices.BinarySearchFunc(*s, r.id, func(member *Resource[T], id uint64) int {
		return cmp.Compare(member.id, id)
	})
}
