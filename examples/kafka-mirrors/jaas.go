package main

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// login is what sasl.jaas.config says.
type login struct {
	username, password string
	// token means that the two are a delegation token's ID and HMAC.
	token bool
}

const jaasValue = `"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s;"'=]+`

var (
	jaasModule = regexp.MustCompile(`^[\w.$]+\.(?:Plain|Scram)LoginModule\s+(?i:required|requisite|sufficient|optional)\b`)
	jaasOption = regexp.MustCompile(`^\s*([\w.-]+)\s*=\s*(` + jaasValue + `)`)
	jaasEscape = regexp.MustCompile(`\\(?:[0-3][0-7]{2}|[0-7]{1,2}|.)`)
)

// parseJAAS reads one login module. Its errors never quote the text, which holds a password.
func parseJAAS(text string) (login, error) {
	module := jaasModule.FindString(text)
	if module == "" {
		return login{}, errors.New(`must name a PlainLoginModule or a ScramLoginModule, as in ` +
			`org.apache.kafka.common.security.plain.PlainLoginModule required username="NAME" password="SECRET";`)
	}
	options := make(map[string]string)
	rest := text[len(module):]
	for option := jaasOption.FindStringSubmatch(rest); option != nil; option = jaasOption.FindStringSubmatch(rest) {
		options[option[1]], rest = unquote(option[2]), rest[len(option[0]):]
	}
	if strings.TrimSpace(rest) != ";" {
		return login{}, errors.New(`must have options of the form name="value" and end in a semicolon; in this file, write a quote inside a value as \\"`)
	}
	if options["username"] == "" || options["password"] == "" {
		return login{}, errors.New("needs a username and a password")
	}
	return login{username: options["username"], password: options["password"], token: strings.EqualFold(options["tokenauth"], "true")}, nil
}

// unquote follows Java's StreamTokenizer, with which Kafka reads these values.
func unquote(value string) string {
	if value[0] != '"' && value[0] != '\'' {
		return value
	}
	return jaasEscape.ReplaceAllStringFunc(value[1:len(value)-1], func(escape string) string {
		if code, err := strconv.ParseUint(escape[1:], 8, 8); err == nil {
			return string(rune(code))
		}
		if i := strings.Index("abfnrtv", escape[1:]); i >= 0 {
			return "\a\b\f\n\r\t\v"[i : i+1]
		}
		return escape[1:]
	})
}
