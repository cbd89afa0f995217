/* Random choices that are the same for one seed on every machine and C library. */
#define PICK(array) ((array)[below(sizeof(array) / sizeof(*(array)))])

/* Set it to the seed. */
static unsigned long chance;

static inline unsigned below(unsigned bound)
{
	chance = chance * 6364136223846793005UL + 1442695040888963407UL;
	return (chance >> 33) % bound;
}
