/* An intrusive doubly linked list. All zeroes is an empty list, and a node on no list. */
#ifndef BASE_LIST_H
#define BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct list_node {
    struct list_node *prev, *next;
    struct list *owner;
} list_node;

typedef struct list {
    list_node *first, *last;
} list;

/* For elements whose first member is their list_node. The body may remove `item`, and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` form a declaration. */
#define list_each(type, item, list)                                                                \
    for (type *item = (type *)(list)->first, *item##_next;                                         \
         item != NULL && (item##_next = (type *)((list_node *)item)->next, true);                  \
         item = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool list_empty(const list *items)
{
    return items->first == NULL;
}

/* Inserts before `next`, or at the end if that is NULL. */
static inline void list_insert(list *items, list_node *node, list_node *next)
{
    *node = (list_node){next != NULL ? next->prev : items->last, next, items};
    *(node->prev != NULL ? &node->prev->next : &items->first) = node;
    *(next != NULL ? &next->prev : &items->last) = node;
}

static inline void list_append(list *items, list_node *node)
{
    list_insert(items, node, NULL);
}

/* Takes the node off whichever list it is on, if any. */
static inline void list_remove(list_node *node)
{
    if (node->owner == NULL)
        return;
    *(node->prev != NULL ? &node->prev->next : &node->owner->first) = node->next;
    *(node->next != NULL ? &node->next->prev : &node->owner->last) = node->prev;
    node->owner = NULL;
}

#endif
