// Package streams fails a real Kafka Streams application over, and audits its results.
//
// The application, testdata/Bank.java, runs with exactly_once_v2 on two instances. It turns transfers into debits and
// credits, repartitions those, and keeps a store of balances. However it is failed over, the balances
// on a cluster must be those of the transfers on that cluster, and each transfer must be posted once.
package streams
