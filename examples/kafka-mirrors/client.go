package main

import (
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/clustermirror/clustermirror/mirror"
)

// protocols has the client options for each security.protocol.
var protocols = map[string]func(settings) ([]kgo.Opt, error){
	"PLAINTEXT":      func(settings) ([]kgo.Opt, error) { return nil, nil },
	"SASL_PLAINTEXT": settings.saslOptions,
}

// mechanisms has each sasl.mechanism.
var mechanisms = map[string]func(login) sasl.Mechanism{
	"PLAIN":         func(l login) sasl.Mechanism { return plain.Auth{User: l.username, Pass: l.password}.AsMechanism() },
	"SCRAM-SHA-256": func(l login) sasl.Mechanism { return l.scram().AsSha256Mechanism() },
	"SCRAM-SHA-512": func(l login) sasl.Mechanism { return l.scram().AsSha512Mechanism() },
}

func (l login) scram() scram.Auth {
	return scram.Auth{User: l.username, Pass: l.password, IsToken: l.token}
}

// cluster turns the client settings into options. Brokers, if there are any, replace bootstrap.servers.
func (s settings) cluster(brokers []string) (_ mirror.ClusterConfig, err error) {
	if len(brokers) == 0 {
		if brokers, err = splitBrokers(s.values["bootstrap.servers"]); err != nil {
			return mirror.ClusterConfig{}, s.refuse("bootstrap.servers", "%v", err)
		}
	}
	secure, err := choose(s, "security.protocol", "PLAINTEXT", protocols)
	if err != nil {
		return mirror.ClusterConfig{}, err
	}
	options, err := secure(s)
	if err != nil {
		return mirror.ClusterConfig{}, err
	}
	if id := s.values["client.id"]; id != "" {
		options = append(options, kgo.ClientID(id))
	}
	return mirror.Cluster(append(options, kgo.SeedBrokers(brokers...))...), nil
}

func (s settings) saslOptions() ([]kgo.Opt, error) {
	mechanism, err := choose(s, "sasl.mechanism", "", mechanisms)
	if err != nil {
		return nil, err
	}
	login, err := parseJAAS(s.values["sasl.jaas.config"])
	if err != nil {
		return nil, s.refuse("sasl.jaas.config", "%v", err)
	}
	return []kgo.Opt{kgo.SASL(mechanism(login))}, nil
}

// choose looks a key's value up in a table. Only a key that is absent takes the default.
func choose[T any](s settings, key, unset string, table map[string]T) (T, error) {
	value, set := s.values[key]
	if !set {
		value = unset
	}
	choice, known := table[strings.ToUpper(value)]
	if !known {
		return choice, s.refuse(key, "must be one of %s: no other is supported", strings.Join(slices.Sorted(maps.Keys(table)), ", "))
	}
	return choice, nil
}

var errBrokers = errors.New("must be a comma list of HOST:PORT")

func splitBrokers(list string) ([]string, error) {
	brokers := strings.Fields(strings.ReplaceAll(list, ",", " "))
	if len(brokers) == 0 {
		return nil, errBrokers
	}
	for _, broker := range brokers {
		host, port, err := net.SplitHostPort(broker)
		if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || host == "" || number == 0 {
			return nil, errBrokers
		}
	}
	return brokers, nil
}
