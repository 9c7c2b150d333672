# Edit this file while the program runs: a change is live in about two seconds.
# `headgate check limits.yaml` validates it first.
rules:
  ip:
    key: ip
    limit: 100/minute token bucket
    overrides:
      198.51.100.20: 1000/minute token bucket # an office behind one address
    allow:
      ips: [10.0.0.0/8]
    deny:
      ips:
        - 192.0.2.0/24
        - 2001:db8:bad::/48

  login:
    key: ip /56
    limit: 5/15m sliding log, lockout 15m
    on_failure: closed

  api:
    key: apikey X-API-Key
    limit: 10/minute
    plans:
      pro: 600/minute
      enterprise: unlimited
    overrides:
      # printf %s "$KEY" | sha256sum
      sha256:0fb37a98525f4d9706d8bae16cc491ee: 2000/minute
    deny:
      keys:
        - sha256:b1067a7f96a45a1fde8879caa2327149

  monthly:
    key: apikey X-API-Key
    limit: 1,000/month
    plans:
      pro: 50,000/month
      enterprise: unlimited

  # A limit on trial: counted and reported, but not enforced.
  search:
    key: global
    limit: 50/second
    shadow: true
