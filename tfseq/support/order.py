"""Every number that decides the order of updates, under its position format.

A stored position means something only while these stay as they are. To change the order, add a
format, and keep the old one for the positions that name it.
"""

from fractions import Fraction

# Format 1

# A block ends at whichever comes first.
BLOCK_EXAMPLES = 256
BLOCK_BYTES = 2**20

# What pools, buckets and shapes are fitted to, from each corpus.
SAMPLE_BLOCKS = 32
SAMPLE_BYTES = 2**24

# A pool usually ends at whichever comes first.
POOL_EXAMPLES = 2**16
POOL_TOKENS = 2**23
POOL_BYTES = 2**25
# For large updates it grows toward this many of them, to at most so many times its usual size.
POOL_UPDATES = 128
POOL_GROWTH = 4
FEWEST_POOL_UPDATES = 4
# The pool of `tfseq.batches` with windows, whose texts are some tens of sentences long.
POOL_DOCUMENTS = 2**12

# Each use of randomness adds a number of its own to the seed: in a pass, and in a pool.
STRATA_DRAW, ROTATION_DRAW = range(2)
ROWS_DRAW, BINS_DRAW, UPDATES_DRAW = range(3)

# Buckets are added until rounding up to their longest length wastes no more than this.
ACCEPTED_WASTE = 0.015
MOST_BUCKETS = 64
MOST_CANDIDATE_LENGTHS = 400
# How boundaries grow without a sample, and past a sample's longest row.
LADDER_RATIO = 1.06
TAIL_RATIO = 1.25
LONGEST_LADDER = 2**20
# A bucket's batch is rounded down to a multiple of at most this, at a loss of one row in so many.
LARGEST_ROW_STEP = 16
ROWS_PER_SPARED_ROW = 100

# With fixed shapes, a batch's rows and length are multiples of these.
ROW_MULTIPLE = 8
LENGTH_MULTIPLE = 8

# Format 2: several corpora, or one whose pools could outgrow their bytes. The rest is as above.

# The most text in a pool, or for large updates so much for each of its examples.
POOL_BYTE_LIMIT = 2**26
POOL_BYTES_PER_EXAMPLE = 2**10
# The mean pool stays this far below that, so that few have to be divided.
POOL_FILL = 0.75

# A pool takes each corpus's share from this many of its blocks, as far as the bytes to read allow.
FEWEST_SPREAD_BLOCKS, MOST_SPREAD_BLOCKS = 4, 32
SPREAD_BYTES = 2**26
SHIFT_DRAW, SLICES_DRAW = 2, 3

# The sample of all corpora together, and the least that one gives from each block that it opens.
SAMPLE_EXAMPLES = 2**14
SAMPLE_RUN = 16

# How many updates ahead a plan looks for rows that are no copies.
LONGEST_REACH = 32

# Format 3: every new run. It has no blocks, and takes the sizes of pools and samples from above.

# A stream takes turns among at least this many strata of its corpus. A turn takes at most so many
# examples or bytes, and fewer in a corpus so small that a stratum would have few turns.
STRATA = 512
TURN_EXAMPLES, TURN_BYTES, FEWEST_TURNS = 16, 2**12, 64
PASS_DRAW = 4
# The parts of an example in which a corpus's share is counted.
SHARE_UNITS = 2**16

# An example's bytes are estimated from its band, which holds at least this much of long examples.
BAND_BYTES, MOST_BANDS = 2**20, 2**12

# The sample of a lone corpus, and the most runs that a corpus gives to a sample.
SAMPLE_OF_ONE, SAMPLE_PLACES = 2**13, 2**9

# The sample from which a corpus's tokens are estimated grows until its standard error is this
# share of the estimate, or until it is as large as it may be.
RATE_ERROR = Fraction(1, 250)
FEWEST_RATE_EXAMPLES, MOST_RATE_EXAMPLES, MOST_RATE_BYTES = 2**11, 2**17, 2**26
# The order in which `method: concatenated` joins examples.
JOIN_DRAW = 5
