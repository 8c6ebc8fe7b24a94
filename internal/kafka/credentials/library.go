package credentials

import (
	"cmp"
	"fmt"
)

// Library does the part of a login that needs a large dependency. This package reads the file for every
// login, but imports no such dependency, so that a program links only those that it asks for.
type Library struct {
	aws      AWS
	kerberos Kerberos
}

// AWSLibrary is for MSK IAM.
func AWSLibrary(aws AWS) Library { return Library{aws: aws} }

// KerberosLibrary is for GSSAPI.
func KerberosLibrary(kerberos Kerberos) Library { return Library{kerberos: kerberos} }

func combine(libraries []Library) (all Library) {
	for _, library := range libraries {
		all = Library{aws: cmp.Or(library.aws, all.aws), kerberos: cmp.Or(library.kerberos, all.kerberos)}
	}
	return all
}

func missingLibrary(login, packageName string) string {
	return fmt.Sprintf("needs %s, which this program has not asked for: import github.com/clustermirror/clustermirror/mirror/properties/%s, "+
		"and load the file with properties.WithLogins(%[2]s.Login())", login, packageName)
}
