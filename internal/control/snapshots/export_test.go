package snapshots

// LimitSmallestLane lets a test outgrow the smallest lane with little data.
func (s *Service) LimitSmallestLane(limit int64) { s.lanes[0].limit = limit }
