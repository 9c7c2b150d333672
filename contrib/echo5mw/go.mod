module github.com/headgate/headgate/contrib/echo5mw

go 1.26.0

require (
	github.com/headgate/headgate v0.1.0
	github.com/stretchr/testify v1.12.1
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/labstack/echo/v5 v5.4.7
	github.com/redis/go-redis/v9 v9.24.0
	go.uber.org/atomic v1.12.0 // indirect
	go.yaml.in/yaml/v3 v3.0.5 // indirect
	golang.org/x/sys v0.50.0 // indirect
	golang.org/x/time v0.15.0 // indirect
)

replace github.com/headgate/headgate => ../..
