module github.com/belay/belay/bench

go 1.26.0

require (
	github.com/dbos-inc/dbos-transact-golang v1.9.0
	github.com/belay/belay v0.0.0
)

replace github.com/belay/belay => ../
