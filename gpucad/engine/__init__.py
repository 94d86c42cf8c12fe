"""Running an archive through workers, with a journal."""
