# roving.hpp, the Fortran module, and each language's page. `make test-languages FILTER=word` picks checks by name.

SETUP += setup-languages
LINTS += lint-languages
TESTS += test-languages

.PHONY: setup-languages lint-languages test-languages check-languages

setup-languages:
	@scripts/install-packages g++ gfortran

# Users compile these two files with their own warnings, so they get more than our tests do.
lint-languages: setup-languages
	set -e; for standard in 17 20; do \
		$(CXX) -std=c++$$standard -pedantic $(CFLAGS_STRICT) -Wshadow -Wconversion -fsyntax-only -x c++ abt/include/roving.hpp; \
	done
	@mkdir -p $(ABT_OUT)
	set -e; for kinds in '' '-fdefault-integer-8 -fdefault-real-8'; do \
		gfortran -std=f2008 -pedantic $(CFLAGS_STRICT) $$kinds -fsyntax-only -J$(ABT_OUT) abt/include/roving.f90; \
	done

check-languages: pmpi-dev
	MPICC=$(MPICC) tests/languages/ranks $(PMPI_PREFIX) '$(FILTER)'

test-languages: setup-languages setup-mpis pmpi-prefix
	CXX='$(CXX)' tests/languages/alone $(PMPI_PREFIX) '$(FILTER)'
	set -e; for compiler in $(TEST_MPICCS); do $(MAKE) --no-print-directory check-languages MPICC=$$compiler; done
