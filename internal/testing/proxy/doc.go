// Package proxy injects faults between Kafka clients and their brokers. It works
// with kfake and real Kafka, with or without SASL, but not with TLS.
//
// Start at [Proxy]. It takes the place of a client's dialer, so the brokers'
// advertised addresses stay as they are. A client in this process connects
// through [Proxy.Opt], and one in another process through [Proxy.Listen].
//
// [Proxy.Intercept] decides the fate of single requests, [Proxy.Inflict] damages
// whole connections for a while, and [Proxy.Cut] makes a cluster unreachable.
//
// A [Gate] stands between brokers. A [DelayLine] is for benchmarks: it adds distance and injects no fault.
package proxy
