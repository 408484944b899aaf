package database

// PostgresWriters is how many ordinary transactions a DB has open at once on PostgreSQL.
const PostgresWriters = postgresWriters
