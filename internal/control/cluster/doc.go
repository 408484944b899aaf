// Package cluster coordinates the replicas of the server that share one database. It gives them locks, a leader,
// notifications and calls to each other. It runs in the server.
//
// # One host or many
//
// A [Group] offers the same operations in either case, so callers need not ask which case they are in. On a single
// host a lock is a lock in memory, the server is the leader, every replica ID means this server, and a call is a
// function call. The topology interface is the seam: singleHost and replica implement it.
//
// # Membership
//
// Each server on PostgreSQL has a row in the replicas table, and increments a counter there ten times per heartbeat
// timeout. A server that sees another's counter stand still for the whole timeout fences that server by deleting its
// row. Only counters and local durations are compared, so the hosts' clocks need not agree. A single host sends
// heartbeats too, to keep a second server from using its database.
//
// # Why this is not a library
//
// A lock service such as etcd or a Kubernetes Lease can say who holds a lock, but cannot stop a former holder that was
// paused, and has not noticed its loss, from writing to the database. Here every write checks, within its own
// transaction, that the writer's row still exists, and locks are rows that are deleted with that row. So the commit
// that frees a replica's locks is also the commit after which none of its writes can succeed. PostgreSQL's session
// locks would not do either: they vanish with one connection, while the holder goes on writing through the others.
//
// Notifications and calls go directly between replicas over mutual TLS, so they keep working while the database is
// down. They are hints and requests only. The database is the sole source of truth.
package cluster
