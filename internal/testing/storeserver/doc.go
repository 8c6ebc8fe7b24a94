// Package storeserver starts a real PostgreSQL or etcd on loopback, for one test. It works only on Linux.
package storeserver
