/* The native methods of Scenes.java. The test builds this against the JDK that it runs. */

#include <dlfcn.h>
#include <jni.h>
#include <stdint.h>
#include <string.h>

jlong Java_Scenes_across(JNIEnv *env, jclass class, jlong x);
void Java_Scenes_disguise(JNIEnv *env, jclass class, jboolean version);

__attribute__((noinline)) static uint64_t spin_in_c(uint64_t x) {
        for (int i = 0; i < 1000; i++)
                x = x * 31 + (x >> 7);
        return x;
}

jlong Java_Scenes_across(JNIEnv *env, jclass class, jlong x) {
        static jmethodID back;

        back = back ?: (*env)->GetStaticMethodID(env, class, "back", "(J)J");
        return (*env)->CallStaticLongMethod(env, class, back, (jlong) spin_in_c(x)) + 1;
}

typedef struct Row {
        const char *type, *name, *type_of_field;
        int32_t is_static;
        uint64_t offset;
        void *address;
} Row;

void Java_Scenes_disguise(JNIEnv *env, jclass class, jboolean version) {
        Row **table = dlsym(RTLD_DEFAULT, "gHotSpotVMStructs");

        for (Row *row = *table; row->type; row++)
                if (version && strcmp(row->name, "_vm_major_version") == 0)
                        *(int *) row->address = 99;
                else if (!version && strcmp(row->name, "_scopes_pcs_offset") == 0)
                        row->name = "_renamed";
}
