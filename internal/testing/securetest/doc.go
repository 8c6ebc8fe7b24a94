// Package securetest makes what an operator has for a secured cluster: keys,
// certificates and stores from openssl and keytool, and on loopback an OAuth token
// server and a stand-in for AWS. It shares no code with what reads them, and it
// can tell whether one of their secrets has leaked.
package securetest
