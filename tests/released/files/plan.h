/* A static memory plan for net, made by Graphwright.
 * It is safe if each stream runs its nodes in the order below, and keeps every wait.
 * Inputs, weights and the kernels' own scratch memory lie outside the arena.
 * Sizes: N=8.
 */
#ifndef NET_PLAN_H
#define NET_PLAN_H

#define NET_PLAN_FORMAT 1
#define NET_ARENA_BYTES 384ULL
#define NET_ARENA_ALIGNMENT 64
#define NET_STREAM_COUNT 2

#define NET_OFFSET_A 0ULL
#define NET_OFFSET_B 128ULL
#define NET_OFFSET_C 128ULL
#define NET_OFFSET_LEFT 128ULL
#define NET_OFFSET_RIGHT 256ULL
#define NET_OFFSET_D 128ULL
#define NET_OFFSET_E 256ULL
#define NET_OFFSET_Y 256ULL

/* An alias lies on the bytes of an input of its node. */
#define NET_TENSOR_COUNT 8
static const struct net_tensor { const char *name; unsigned long long offset, size; int is_alias, is_measured; } net_tensors[] = {
    {"a", 0ULL, 128ULL, 0, 0},
    {"b", 128ULL, 128ULL, 0, 0},
    {"c", 128ULL, 128ULL, 1, 0},
    {"left", 128ULL, 128ULL, 1, 0},
    {"right", 256ULL, 128ULL, 0, 0},
    {"d", 128ULL, 128ULL, 1, 0},
    {"e", 256ULL, 128ULL, 0, 0},
    {"y", 256ULL, 128ULL, 1, 0},
};

/* A node is its index in the model. Running them in this order keeps every wait. */
#define NET_NODE_COUNT 8
static const struct net_node { int node, stream; } net_nodes[] = {
    {0, 0},
    {1, 0},
    {2, 0},
    {3, 0},
    {4, 1},
    {5, 0},
    {6, 0},
    {7, 0},
};

#define NET_SYNC_COUNT 2
static const struct net_sync { int node, waits_for; } net_syncs[] = {
    {4, 0},
    {5, 4},
};

#endif
