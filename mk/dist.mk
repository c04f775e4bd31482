# The source archive, and the checks on what users install.

DIST = target/dist/roving-$(VERSION).tar.gz

.PHONY: dist test-dist

dist:
	$(CARGO) metadata --format-version 1 >/dev/null
	@mkdir -p $(dir $(DIST))
	{ git ls-files; echo Cargo.lock; } | sort -u | tar --create --files-from - --transform 's,^,roving-$(VERSION)/,S' \
		--owner 0 --group 0 --mtime @$$(git log -1 --format=%ct) | gzip -n >$(DIST)

test-dist: dist setup-mpi
	@scripts/install-packages g++ pkg-config
	MPICC=$(MPICC) scripts/test-dist $(DIST)
