package mskiam

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/clustermirror/clustermirror/internal/testing/kafkatest"
	"github.com/clustermirror/clustermirror/internal/testing/mirrortest"
	"github.com/clustermirror/clustermirror/internal/testing/securetest"
)

// The same file at the same second must give the same message, signature included.
func TestSignsAsAWSsJavaLibraryDoes(t *testing.T) {
	classpath := kafkatest.ClientClasspath(t, "software.amazon.msk", "aws-msk-iam-auth", "2.4.0")
	w := newWorld(t)
	temporary := w.User("temporary")
	temporary.SessionToken = "IQoJb3+/aG9w~*()=="
	w.WriteProfiles(w.User("default").Profile("default"), w.User("named").Profile("named"), temporary.Profile("temporary"))
	w.putInEnvironment(w.User("variables"))
	t.Setenv("AWS_REGION", "eu-west-1")

	type login struct{ file, host string }
	var logins []login
	for _, options := range []string{"", `awsProfileName="named"`, `awsProfileName="temporary"`, `awsProfileName="missing"`} {
		logins = append(logins, login{bearerFile(options), broker})
		for _, host := range []string{broker, "boot-abc123.c1.kafka-serverless.us-east-2.amazonaws.com", "b-2.dr.x.c3.kafka.cn-north-1.amazonaws.com.cn", "kafka.example.com"} {
			logins = append(logins, login{iamFile(options), host})
		}
	}
	java := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-Daws.disableEc2Metadata=true",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=off", "-cp", classpath, "testdata/Sign.java")
	for _, l := range logins {
		path := filepath.Join(t.TempDir(), "msk.properties")
		mirrortest.Must(t, "writing a file", os.WriteFile(path, []byte(l.file), 0o600))
		java.Args = append(java.Args, path, l.host)
	}
	java.Stderr = os.Stderr
	output, err := java.Output()
	messages := strings.Split(strings.TrimSpace(string(output)), "\n")
	if err != nil || len(messages) != len(logins) {
		t.Fatalf("java gave %d messages, %v", len(messages), err)
	}

	for i, l := range logins {
		want, mechanism := securetest.SignedFields(messages[i]), w.mechanism(l.file)
		signedAt, err := time.Parse("20060102T150405Z", want["x-amz-date"])
		mirrortest.Must(t, "reading Java's date", err)
		synctest.Test(t, func(t *testing.T) {
			time.Sleep(time.Until(signedAt))
			_, first, err := mechanism.Authenticate(t.Context(), l.host+":9098")
			got := securetest.SignedFields(string(first))
			if err != nil || got["user-agent"] == "" || want["x-amz-signature"] == "" {
				t.Fatalf("got %v, %v", got, err)
			}
			if got["user-agent"] = want["user-agent"]; !maps.Equal(got, want) {
				t.Errorf("for %s and\n%s\ngot  %v\nwant %v", l.host, l.file, got, want)
			}
		})
	}
}
