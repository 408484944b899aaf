package microvm

func ticks() int64
