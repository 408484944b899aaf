package database

// Writers is how many transactions a store has open at once on PostgreSQL.
const Writers = writers
