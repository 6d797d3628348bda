#!/bin/sh
# Store a document, find it by XPath and count by XQuery. Run `eval "$(activemem env)"` first.
set -eu

call() {
    path=$1
    shift
    # The token goes in on standard input, which keeps it out of the process list.
    printf 'Authorization: Bearer %s\n' "$ACTIVEMEM_TOKEN" |
        curl --silent --show-error --fail-with-body --header @- \
            ${ACTIVEMEM_CERTIFICATE:+--cacert "$ACTIVEMEM_CERTIFICATE"} "$@" "$ACTIVEMEM_URL$path"
    echo
}

call '/v1/documents?layer=episodic' --header 'Content-Type: application/xml' --data '<note topic="tea">Kettle on.</note>'
call /v1/documents --get --data-urlencode "xpath=/note[@topic='tea']"
call /v1/query --header 'Content-Type: application/json' --data '{"xquery": "count($memory/note)"}'
