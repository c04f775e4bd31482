# `make sanitize` runs ASan, TSan and valgrind. FILTER=word picks checks by name.

.PHONY: sanitize

sanitize: abt-dev
	@scripts/install-packages valgrind
	CC="$(CC)" CFLAGS="$(ABT_CFLAGS)" scripts/sanitize '$(FILTER)'
